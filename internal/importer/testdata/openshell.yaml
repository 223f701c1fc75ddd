version: 1
network_policies:
  tracker:
    endpoints:
      - host: api.example
        port: 443
        protocol: rest
        enforcement: enforce
        rules:
          - allow:
              method: GET
              path: "/teams/**"
          - allow: { method: POST, path: "/teams/*/notes" }
        deny_rules:
          - { method: "*", path: "/teams/payroll/**" }
      - host: git.example
        ports: [22, 443]
    binaries:
      - path: /usr/bin/curl
