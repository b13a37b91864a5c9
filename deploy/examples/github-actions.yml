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
      - uses: actions/setup-go@v6
        with: {go-version: "1.26", cache: false}
      - run: go install github.com/amend/amend/cmd/amend@latest
      - run: amend env set storefront-staging "RELEASE=$GITHUB_SHA" -m "$MESSAGE"
        env:
          MESSAGE: ${{ github.event.head_commit.message }} # through the environment, so that it stays text
