apiVersion: v2
name: davit
description: Scheduled and self-service backups, restores and migrations
type: application
version: 0.1.0
