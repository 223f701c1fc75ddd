schemaVersion: "3"
kind: mixin
capabilities:
  - type: com.docker.sandbox/network-policy@2
    config:
      install:
        allow: [setup.example]
      runtime:
        allow:
          - git.example:22
          - "**.pkg.example"
          - "*.cdn.example"
          - hosts: [api.example]
            methods: [GET, HEAD]
            paths: ["/v1/**"]
        deny:
          - stats.pkg.example
          - hosts: ["**.pkg.example"]
            methods: [PUT]
