// The network, the database and the vault. The database has no public address and no password.
param location string
param identityName string
param principalId string
param recoverVault bool
@secure()
param encryptionKey string
@secure()
param adminToken string

var name = 'amend-${uniqueString(resourceGroup().id)}'

resource network 'Microsoft.Network/virtualNetworks@2023-09-01' = {
  name: 'amend'
  location: location
  properties: {
    addressSpace: { addressPrefixes: ['10.80.0.0/23'] }
    subnets: [
      {
        name: 'app'
        properties: {
          addressPrefix: '10.80.0.0/24'
          delegations: [{ name: 'app', properties: { serviceName: 'Microsoft.App/environments' } }]
        }
      }
      {
        name: 'database'
        properties: {
          addressPrefix: '10.80.1.0/24'
          // Azure adds this for the server's own backups, and a later deployment without it would take it away.
          serviceEndpoints: [{ service: 'Microsoft.Storage' }]
          delegations: [{ name: 'database', properties: { serviceName: 'Microsoft.DBforPostgreSQL/flexibleServers' } }]
        }
      }
    ]
  }
}

resource zone 'Microsoft.Network/privateDnsZones@2020-06-01' = {
  name: '${name}.private.postgres.database.azure.com'
  location: 'global'

  resource link 'virtualNetworkLinks' = {
    name: 'amend'
    location: 'global'
    properties: { registrationEnabled: false, virtualNetwork: { id: network.id } }
  }
}

resource postgres 'Microsoft.DBforPostgreSQL/flexibleServers@2023-12-01-preview' = {
  name: name
  location: location
  sku: { name: 'Standard_D2ds_v5', tier: 'GeneralPurpose' }
  properties: {
    version: '16'
    authConfig: { activeDirectoryAuth: 'Enabled', passwordAuth: 'Disabled', tenantId: tenant().tenantId }
    network: { delegatedSubnetResourceId: '${network.id}/subnets/database', privateDnsZoneArmResourceId: zone.id, publicNetworkAccess: 'Disabled' }
    storage: { storageSizeGB: 32, autoGrow: 'Enabled' }
    backup: { backupRetentionDays: 35 }
  }
  dependsOn: [zone::link]

  // A new server refuses an Entra administrator for a while, and so does one that is busy. So the other two go first, in turn.
  resource database 'databases' = {
    name: 'amend'
  }

  resource encryption 'configurations' = {
    name: 'require_secure_transport'
    properties: { value: 'on', source: 'user-override' }
    dependsOn: [database]
  }

  // The server is Amend's alone, and Amend migrates its own schema.
  resource administrator 'administrators' = {
    name: principalId
    properties: { principalName: identityName, principalType: 'ServicePrincipal', tenantId: tenant().tenantId }
    dependsOn: [encryption]
  }
}

// It comes last, since a vault that is deleted after a failed deployment keeps its name for 90 days.
resource vault 'Microsoft.KeyVault/vaults@2023-07-01' = {
  name: name
  location: location
  properties: {
    tenantId: tenant().tenantId
    sku: { family: 'A', name: 'standard' }
    enableRbacAuthorization: true
    enablePurgeProtection: true
    createMode: recoverVault ? 'recover' : 'default'
  }
  dependsOn: [postgres::administrator]

  resource key 'secrets' = {
    name: 'encryption-key'
    properties: { value: encryptionKey }
  }

  resource token 'secrets' = {
    name: 'admin-token'
    properties: { value: adminToken }
  }
}

var secretsUser = subscriptionResourceId('Microsoft.Authorization/roleDefinitions', '4633458b-17de-408a-b874-0445c86b69e6')

resource readsSecrets 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(vault.id, principalId, secretsUser)
  scope: vault
  properties: { principalId: principalId, principalType: 'ServicePrincipal', roleDefinitionId: secretsUser }
}

output appSubnetId string = '${network.id}/subnets/app'
output databaseUrl string = 'postgres://${identityName}@${postgres.properties.fullyQualifiedDomainName}/${postgres::database.name}?sslmode=verify-full'
output vaultUri string = vault.properties.vaultUri
