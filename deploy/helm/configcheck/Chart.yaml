apiVersion: v2
name: configcheck
description: Finds the GPU node whose driver, NCCL or settings differ
type: application
version: 0.5.0
appVersion: 0.5.0
