apiVersion: v2
name: configcheck
description: Finds the GPU node whose driver, NCCL or settings differ
type: application
version: 0.1.0
appVersion: 0.1.0
