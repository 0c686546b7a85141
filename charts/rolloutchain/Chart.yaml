apiVersion: v2
name: rolloutchain
description: A Kubernetes operator that rolls out several StatefulSets in order
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.30.0-0"
keywords: [operator, statefulset, rollout]
