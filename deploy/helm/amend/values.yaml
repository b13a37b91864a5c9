# Required: an image built from the Dockerfile.
image: ""
imagePullSecrets: []
replicas: 2

# Required: the client id of a managed identity that is federated with the release's service account.
clientId: ""

database:
  # Required, such as postgres://IDENTITY_NAME@NAME.postgres.database.azure.com/amend?sslmode=verify-full
  url: ""
  # entra, or password with PGPASSWORD in the secret.
  auth: entra

# Required: a Secret whose keys become variables: AMEND_ENCRYPTION_KEY, AMEND_ADMIN_TOKEN, and those of hooks and subscribers.
secretName: ""

# Subscription or resource group ids. With none, it is all that the identity can reach.
azureScopes: []

cluster:
  # This cluster's name in k8s://NAME/... Leave it empty to manage nothing here.
  name: ""
  # With none, every namespace is managed.
  namespaces: []
  deleteStuckPods: false
  # Lets Amend keep a failed container's last lines as evidence.
  readLogs: false

# The access file. A change to it is read without a restart.
access: {}

# Further settings, by name.
env: {}

resources:
  requests: {cpu: 250m, memory: 256Mi}
  limits: {memory: 512Mi}
