{{- if and (include "gpu-warden.repairs" .) .Values.remediator.releaseOnUninstall }}
{{- /* After the deletion, so that no remediator is left to cordon the nodes again. */}}
{{- $rights := dict "helm.sh/hook" "post-delete" "helm.sh/hook-weight" "-1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $config := deepCopy (.Values.remediator.config | default dict) }}
{{- /* The policy goes together with the exporters, so it has guarded their last reports. */}}
{{- if include "gpu-warden.hasAdmissionPolicy" . }}{{ $_ := set $config "trustUnprovenReports" true }}{{ end }}
{{- $name := "gpu-warden-release" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "gpu-warden.metadata" (list . $name) | nindent 2 }}
  annotations: {{- toYaml $rights | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "gpu-warden.clusterMetadata" (list . $name) | nindent 2 }}
  annotations: {{- toYaml $rights | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list]}
  - {apiGroups: [gpuwarden.io], resources: [gpunodes], verbs: [list]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [gpu-warden-control], verbs: [list]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [gpu-warden], verbs: [get]}
---
{{ include "gpu-warden.binding" (list . "ClusterRole" $name $name) }}
  annotations: {{- toYaml $rights | nindent 4 }}
{{- if trim (include "gpu-warden.repairCommands" .) }}
---
# To cancel a reset or a reboot that has not begun.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "gpu-warden.metadata" (list . $name) | nindent 2 }}
  annotations: {{- toYaml $rights | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
---
{{ include "gpu-warden.binding" (list . "Role" $name $name) }}
  annotations: {{- toYaml $rights | nindent 4 }}
{{- end }}
---
{{ include "gpu-warden.priorityClass" (list . $name) }}
  annotations: {{- toYaml $rights | nindent 4 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "gpu-warden.metadata" (list . $name) | nindent 2 }}
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-delete-policy: before-hook-creation
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
spec:
  # The first tries may find the Lease not yet run out.
  backoffLimit: 4
  activeDeadlineSeconds: 1800
  # Its log names the nodes that stay cordoned.
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels: {{- include "gpu-warden.componentLabels" (list . "release" .Values.remediator.podLabels) | nindent 8 }}
      {{- with .Values.remediator.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      priorityClassName: {{ $name }}
      {{- include "gpu-warden.podBasics" . | nindent 6 }}
      {{- with .Values.remediator.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      tolerations: {{- include "gpu-warden.remediatorTolerations" . | nindent 8 }}
      securityContext: {{- toYaml .Values.remediator.podSecurityContext | nindent 8 }}
      containers:
        - name: release
          {{- include "gpu-warden.image" . | nindent 10 }}
          # `helm template | kubectl apply` runs hooks at once, and must not lift any cordon.
          command:
            - sh
            - -c
            - |
              if [ -n "$INSTALLED" ]; then
                echo "gpu-warden is still installed, so no node was released." >&2
                exit 1
              fi
              printf %s "$CONFIG" | remediator release --all --config /dev/stdin
          env:
            # The config's ConfigMap is gone by now, and it says what counts as a fault and as a proof.
            - name: CONFIG
              value: {{ toJson $config | quote }}
            - name: INSTALLED
              valueFrom: {configMapKeyRef: {name: gpu-remediator, key: config.yaml, optional: true}}
            - {name: GPU_WARDEN_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          resources: {{- toYaml (.Values.remediator.resources | default dict) | nindent 12 }}
          securityContext: {{- include "gpu-warden.restricted" . | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
