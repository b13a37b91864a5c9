name: Set the release variable
on:
  push:
    branches: [main]

permissions:
  id-token: write # lets amend get a token, so that no secret is stored

jobs:
  amend:
    runs-on: ubuntu-latest
    env:
      AMEND_URL: https://amend.example
    steps:
      - uses: OWNER/amend/deploy/action@v1.2.3 # the repository and the tag of a release
      - run: amend env set storefront-staging "RELEASE=$GITHUB_SHA" --reason="$MESSAGE"
        env:
          MESSAGE: ${{ github.event.head_commit.message }} # through the environment, so that it stays text
