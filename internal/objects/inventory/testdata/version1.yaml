# Inventories of version 1, which every later davit must read. Never change this file.
apiVersion: v1
kind: Secret
type: davit.dev/inventory
metadata:
  name: davit-app.small
  labels: {davit.dev/inventory: app, davit.dev/app: small}
stringData:
  app.json: '{"version":1,"name":"small","namespace":"shop","state":"Unfinished","changed":"2026-01-02T03:04:05Z","objects":3}'
data:
  content.zst: KLUv/QRYlQUAUg0nH2Bp2gYYrQZJ9nqL/dhouPSTikE3p0Z0WbqprAiCgAsGDVzc9kTzKKabt17yMRY+PcRxwINWVJZFCQVMpXTP2w/yapI3R7cjI9HNldtbYSL1lJsDqESzG1W6gSQTugYzjcJhZzy8Nz/YfAnP7YiWb144Tq7bT66bn0O2tAplhmgJGFstZLBNRAUsEN3sQ0heRa9DEHfg2xdcPKEgBgAj20gYo4qLTUdxYhOjz5QIZ6O1Obk=
---
apiVersion: v1
kind: Secret
type: davit.dev/inventory
metadata:
  name: davit-app.shop
  labels: {davit.dev/inventory: app, davit.dev/app: shop}
stringData:
  app.json: '{"version":1,"name":"shop","namespace":"shop","state":"Unfinished","changed":"2026-01-02T03:04:05Z","objects":3,"parts":["davit-app-part.shop.cd0d8428991375f3c9cf","davit-app-part.shop.c5cbc30ff6c17d13dd98"],"revision":["davit-app-part.shop.672f309db38b0db1f53b"]}'
---
apiVersion: v1
kind: Secret
type: davit.dev/inventory
metadata:
  name: davit-app-part.shop.cd0d8428991375f3c9cf
  labels: {davit.dev/inventory: app-part, davit.dev/app: shop}
immutable: true
data:
  content.zst: KLUv/QRYlQUAUg0nH2Bp2gYYrQZJ9nqL/dhouPSTikE3p0Z0WbqprAiCgAsGDVzc9kTzKKabt17yMRY+PcRxwINWVJZFCQVMpXTP2w/yapI3R7cjI9HNldtbYSL1lJsDqESzGw==
---
apiVersion: v1
kind: Secret
type: davit.dev/inventory
metadata:
  name: davit-app-part.shop.c5cbc30ff6c17d13dd98
  labels: {davit.dev/inventory: app-part, davit.dev/app: shop}
immutable: true
data:
  content.zst: VbqBJBO6BjONwmFnPLw3P9h8Cc/tiJZvXjhOrttPrpufQ7a0CmWGaAkYWy1ksE1EBSwQ3exDSF5Fr0MQd+DbF1w8oSAGACPbSBijiotNR3FiE6PPlAhno7U5uQ==
---
apiVersion: v1
kind: Secret
type: davit.dev/inventory
metadata:
  name: davit-app-part.shop.672f309db38b0db1f53b
  labels: {davit.dev/inventory: app-part, davit.dev/app: shop}
immutable: true
data:
  content.zst: KLUv/QRY3QIA8oUTGYCpLQYaDtHQFkOUsN/mBZ8MB5wCQJ3I9AiEtTaIttEi1riszxqMO6mcDk2lMG0jcnpinzpzCpHL5wJHFnQB20bzcLlIbOtmQijIcyeDAwBRkdF5VFQ7zW6XwxI=
