on: push
jobs:
  build:
    steps:
      - uses: step-security/harden-runner@v2
        with:
          egress-policy: block
          allowed-endpoints: >
            api.example:443
            *.pkg.example:80
            git.example
      - run: make
