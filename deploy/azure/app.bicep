param location string
param image string
param registry string
param accessFile string
param identityName string
param subnetId string
param databaseUrl string
param vaultUri string
param scopes array
param settings object
@secure()
param secretSettings object

func secretName(setting string) string => toLower(replace(setting, '_', '-'))

resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' existing = {
  name: identityName
}

resource logs 'Microsoft.OperationalInsights/workspaces@2022-10-01' = {
  name: 'amend'
  location: location
}

// Without a mode Azure may make an Express environment, which has neither Key Vault references nor Secret volumes.
// Only this newer version takes one, and an older Bicep has no types for it.
#disable-next-line BCP081
resource environment 'Microsoft.App/managedEnvironments@2026-07-01' = {
  name: 'amend'
  location: location
  properties: {
    environmentMode: 'WorkloadProfiles'
    vnetConfiguration: { infrastructureSubnetId: subnetId }
    workloadProfiles: [{ name: 'Consumption', workloadProfileType: 'Consumption' }]
    appLogsConfiguration: {
      destination: 'log-analytics'
      logAnalyticsConfiguration: { customerId: logs.properties.customerId, sharedKey: logs.listKeys().primarySharedKey }
    }
  }
}

resource app 'Microsoft.App/containerApps@2024-03-01' = {
  name: 'amend'
  location: location
  identity: { type: 'UserAssigned', userAssignedIdentities: { '${identity.id}': {} } }
  properties: {
    environmentId: environment.id
    workloadProfileName: 'Consumption'
    configuration: {
      ingress: { external: true, targetPort: 8080, allowInsecure: false }
      registries: empty(registry) ? [] : [{ server: registry, identity: identity.id }]
      secrets: [
        { name: 'encryption-key', keyVaultUrl: '${vaultUri}secrets/encryption-key', identity: identity.id }
        { name: 'admin-token', keyVaultUrl: '${vaultUri}secrets/admin-token', identity: identity.id }
        // It holds no secret, but a secret is the one way to mount a file.
        #disable-next-line use-secure-value-for-secure-inputs
        { name: 'access', value: accessFile }
        ...map(items(secretSettings), setting => { name: secretName(setting.key), value: setting.value })
      ]
    }
    template: {
      scale: { minReplicas: 2, maxReplicas: 2 }
      terminationGracePeriodSeconds: 30
      volumes: [{ name: 'access', storageType: 'Secret', secrets: [{ secretRef: 'access', path: 'access.yaml' }] }]
      containers: [
        {
          name: 'amend'
          image: image
          resources: { cpu: json('0.5'), memory: '1Gi' }
          volumeMounts: [{ volumeName: 'access', mountPath: '/etc/amend' }]
          env: [
            { name: 'DATABASE_URL', value: databaseUrl }
            { name: 'AMEND_DATABASE_AUTH', value: 'entra' }
            { name: 'AMEND_ENCRYPTION_KEY', secretRef: 'encryption-key' }
            { name: 'AMEND_ADMIN_TOKEN', secretRef: 'admin-token' }
            { name: 'AMEND_CONFIG', value: '/etc/amend/access.yaml' }
            { name: 'AMEND_AZURE_SCOPES', value: join(scopes, ',') }
            { name: 'AZURE_TOKEN_CREDENTIALS', value: 'ManagedIdentityCredential' }
            { name: 'AZURE_CLIENT_ID', value: identity.properties.clientId }
            // A new secret alone makes no new revision.
            { name: 'SECRETS_VERSION', value: uniqueString(accessFile, string(secretSettings)) }
            ...map(items(settings), setting => { name: setting.key, value: string(setting.value) })
            ...map(items(secretSettings), setting => { name: setting.key, secretRef: secretName(setting.key) })
          ]
          probes: [
            { type: 'Startup', httpGet: { path: '/healthz', port: 8080 }, periodSeconds: 30, failureThreshold: 10 }
            { type: 'Liveness', httpGet: { path: '/healthz', port: 8080 }, periodSeconds: 10, timeoutSeconds: 5 }
            { type: 'Readiness', httpGet: { path: '/readyz', port: 8080 }, periodSeconds: 5, timeoutSeconds: 5 }
          ]
        }
      ]
    }
  }
}

output url string = 'https://${app.properties.configuration.ingress.fqdn}'
