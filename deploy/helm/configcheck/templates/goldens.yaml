{{- if .Values.goldens }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "configcheck.metadata" (list . "goldens") | nindent 2 }}
data:
  {{- range $name, $text := .Values.goldens }}
  {{- if not (kindIs "string" $text) }}
  {{- fail (printf "goldens.%s must be text (write `%s: |`, or use --set-file), since Helm would read 12.10 as 12.1" $name $name) }}
  {{- end }}
  {{ ternary $name (printf "%s.yaml" $name) (regexMatch "\\.(ya?ml|json)$" $name) | quote }}: {{ toJson $text }}
  {{- end }}
{{- end }}
