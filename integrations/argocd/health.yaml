# A merge patch for the ConfigMap argocd-cm. Without it, Argo CD counts a chain as healthy once it is applied, and so
# a StatefulSet whose pods are held.
data:
  resource.customizations.health.rolloutchain.dev_RolloutChain: |
    ---@type {observedGeneration: integer?, phase: string?, conditions: {type: string, message: string}[]?}
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation then
      return { status = "Progressing", message = "waiting for the operator to see this spec" }
    end

    ---@type table<string, string>
    local by_phase = { Ready = "Healthy", Stalled = "Degraded", Suspended = "Suspended" }
    ---@type {status: string, message: string}
    local health = { status = by_phase[status.phase] or "Progressing", message = "" }
    for _, condition in ipairs(status.conditions or {}) do
      if condition.type == "Ready" then
        health.message = condition.message
      end
    end
    return health
  # This takes the place of Argo CD's own check for every StatefulSet, so it goes on to judge the counters.
  resource.customizations.health.apps_StatefulSet: |
    ---@param message string
    ---@return {status: string, message: string}
    local function progressing(message)
      return { status = "Progressing", message = message }
    end

    ---@type {observedGeneration: integer?, readyReplicas: integer?, updatedReplicas: integer?, conditions: table[]?}
    local status = obj.status or {}
    if (status.observedGeneration or 0) < obj.metadata.generation then
      return progressing("the StatefulSet controller has not seen this spec")
    end
    for _, condition in ipairs(status.conditions or {}) do
      if condition.type == "Reconciling" and condition.status == "True" then
        return progressing(condition.message or "")
      end
    end

    ---@type integer, integer, integer
    local size, ready, updated = obj.spec.replicas or 1, status.readyReplicas or 0, status.updatedReplicas or 0
    ---@type {type: string?, rollingUpdate: {partition: integer?}?}
    local strategy = obj.spec.updateStrategy or {}
    if ready < size then
      return progressing(ready .. " of " .. size .. " pods are ready")
    end
    if strategy.type ~= "OnDelete" and updated < size - ((strategy.rollingUpdate or {}).partition or 0) then
      return progressing(updated .. " of " .. size .. " pods are updated")
    end
    return { status = "Healthy", message = "" }
