{{/* Short enough for a CronJob's name, which has at most 52 characters. */}}
{{- define "configcheck.name" -}}
{{- ternary .Release.Name (printf "%s-configcheck" .Release.Name) (contains "configcheck" .Release.Name) | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{- define "configcheck.labels" -}}
app.kubernetes.io/name: configcheck
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{/* The metadata of an object in the release's namespace. Takes (list $ SUFFIX). */}}
{{- define "configcheck.metadata" -}}
{{ include "configcheck.clusterMetadata" . }}
namespace: {{ (first .).Release.Namespace }}
{{- end }}

{{- define "configcheck.clusterMetadata" -}}
name: {{ include "configcheck.name" (first .) }}-{{ last . }}
labels:
  {{- include "configcheck.labels" (first .) | nindent 2 }}
{{- end }}

{{- define "configcheck.image" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "configcheck.goldenOption" -}}
--golden=configmap:{{ .Release.Namespace }}/{{ include "configcheck.name" . }}-goldens
{{- end }}

{{/* Binds the role of a suffix. Takes (list $ KIND SUFFIX SUBJECTS). */}}
{{- define "configcheck.binding" -}}
{{- $root := index . 0 }}{{ $kind := index . 1 }}{{ $suffix := index . 2 -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- include (ternary "configcheck.metadata" "configcheck.clusterMetadata" (eq $kind "Role")) (list $root $suffix) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ include "configcheck.name" $root }}-{{ $suffix }}}
subjects:
  {{- toYaml (index . 3) | nindent 2 }}
{{- end }}
