# An inventory of version 2, which every later davit must read. Never change this file.
apiVersion: v1
kind: Secret
type: davit.dev/inventory
metadata:
  name: davit-app.shop
  labels: {davit.dev/inventory: app, davit.dev/app: shop}
stringData:
  app.json: '{"version":2,"name":"shop","namespace":"shop","state":"Failed","changed":"2026-01-02T03:04:05Z","objects":1,"deleteHooks":["davit-app-part.shop.1557900a72cb4f2b07a4"],"owed":{"hooks":["post-upgrade"],"rollout":true}}'
data:
  content.zst: KLUv/SA96QEAW3sia2V5IjoiYmF0Y2g6Sm9iOnNob3A6c2NoZW1hIiwidWlkIjoidWlkLTEiLCJyb2xlIjoiaG9vayJ9XQ==
---
apiVersion: v1
kind: Secret
type: davit.dev/inventory
metadata:
  name: davit-app-part.shop.1557900a72cb4f2b07a4
  labels: {davit.dev/inventory: app-part, davit.dev/app: shop}
data:
  content.zst: KLUv/SCGMQQAW3siYXBpVmVyc2lvbiI6InYxIiwia2luZCI6IkNvbmZpZ01hcCIsIm1ldGFkYXRhIjp7Im5hbWUiOiJmYXJld2VsbCIsIm5hbWVzcGFjZSI6InNob3AiLCJhbm5vdGF0aW9ucyI6eyJoZWxtLnNoL2hvb2siOiJwcmUtZGVsZXRlIn19fV0=
