// Amend on Container Apps, with its database, its keys and its role. docs/deploying.md has the commands.
targetScope = 'subscription'

@description('The resource group to make for Amend.')
param resourceGroupName string = 'amend'
param location string = deployment().location

@description('An image built from the Dockerfile.')
param image string

@description('The login server of an Azure Container Registry on which Amend\'s identity has AcrPull. Empty for a public image.')
param registry string = ''

@description('The resource groups, in this subscription, whose apps Amend may change.')
@minLength(1)
param managedResourceGroups array

@description('32 bytes in base64. Give the same one at every deployment: stored values cannot be read without it.')
@secure()
param encryptionKey string

@secure()
param adminToken string

@description('The content of the access file.')
param accessFile string = '{}'

@description('Further settings by name, such as AMEND_SOAK.')
param settings object = {}

@description('Further settings that are secret, such as those of hooks, subscribers and sign-in.')
@secure()
param secretSettings object = {}

@description('Bring back the vault of a resource group that was deleted, whose name cannot be used again for 90 days.')
param recoverVault bool = false

resource group 'Microsoft.Resources/resourceGroups@2023-07-01' = {
  name: resourceGroupName
  location: location
}

module identity 'identity.bicep' = {
  name: 'identity'
  scope: group
  params: { location: location }
}

var definition = loadJsonContent('role.json')

// Operations are polled at the subscription's level, so reading them is a role of its own there.
var roleActions = [
  filter(definition.Actions, action => !contains(action, '/locations/'))
  filter(definition.Actions, action => contains(action, '/locations/'))
]

resource roles 'Microsoft.Authorization/roleDefinitions@2022-04-01' = [
  for (purpose, i) in ['apps', 'operations']: {
    name: guid(group.id, purpose)
    properties: {
      roleName: 'Amend ${purpose} (${uniqueString(group.id)})'
      description: definition.Description
      permissions: [{ actions: roleActions[i] }]
      assignableScopes: [subscription().id]
    }
  }
]

module grants 'grant.bicep' = [
  for name in managedResourceGroups: {
    name: 'amend-grant'
    scope: resourceGroup(name)
    params: { principalId: identity.outputs.principalId, roleId: roles[0].id }
  }
]

resource polling 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(group.id, 'polling')
  properties: { principalId: identity.outputs.principalId, principalType: 'ServicePrincipal', roleDefinitionId: roles[1].id }
}

module storage 'storage.bicep' = {
  name: 'storage'
  scope: group
  params: {
    recoverVault: recoverVault
    location: location
    identityName: identity.outputs.name
    principalId: identity.outputs.principalId
    encryptionKey: encryptionKey
    adminToken: adminToken
  }
}

module app 'app.bicep' = {
  name: 'app'
  scope: group
  params: {
    location: location
    image: image
    registry: registry
    accessFile: accessFile
    settings: settings
    secretSettings: secretSettings
    identityName: identity.outputs.name
    subnetId: storage.outputs.appSubnetId
    databaseUrl: storage.outputs.databaseUrl
    vaultUri: storage.outputs.vaultUri
    scopes: map(managedResourceGroups, name => '${subscription().id}/resourceGroups/${name}')
  }
}

output url string = app.outputs.url
output principalId string = identity.outputs.principalId
