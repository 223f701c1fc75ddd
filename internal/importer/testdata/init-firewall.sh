#!/bin/bash
ipset create wanted hash:net

sites=(
  "api.example"  # the model
  # "old.example"
  "pkg.example"
)
for site in "${sites[@]}" docs.example; do
  found=$(dig +short "$site" | grep -v '[a-z]')
  if [ -n "$found" ]; then
    while read -r address; do ipset add wanted "$address"; done <<<"$found"
  fi
done

iptables -A OUTPUT -d 203.0.113.0/24 -j DROP
iptables -A OUTPUT -m set --match-set wanted dst -j ACCEPT
iptables -A OUTPUT -j REJECT

for site in outside.example; do
  curl --tlsv1.2 "https://$site" && exit 1
done
