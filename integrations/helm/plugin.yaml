# A Helm 4 post-renderer. It needs kubectl-rolloutchain on PATH; --post-renderer-args go to `wrap`.
apiVersion: v1
type: postrenderer/v1
name: rolloutchain
version: 0.3.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: ${HELM_PLUGIN_DIR}/post-render
