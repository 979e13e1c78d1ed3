apiVersion: v1
kind: Service
metadata:
  name: davit-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "davit.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "davit.labels" . | nindent 4 }}
  ports:
    - name: metrics
      port: 8080
      appProtocol: https
      targetPort: metrics
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: davit-operator
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "davit.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "davit.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "davit.labels" . | nindent 8 }}
    spec:
      serviceAccountName: davit-operator
      # Time for interrupted runs to remove their movers and run their post hooks.
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      nodeSelector: {{- merge (dict "kubernetes.io/os" "linux") .Values.nodeSelector | toYaml | nindent 8 }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.volumes }}
      volumes: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: operator
          image: {{ .Values.image | quote }}
          command: [davit, operator]
          args:
            - {{ print "--leader-election-namespace=" .Release.Namespace | quote }}
            - {{ print "--admin-namespace=" .Release.Namespace | quote }}
            - "--metrics-bind-address=:8080"
            - "--health-probe-bind-address=:8081"
            - {{ print "--max-runs=" .Values.maxRuns | quote }}
            {{- range .Values.allowedEndpoints }}
            - {{ print "--allowed-endpoints=" . | quote }}
            {{- end }}
          env:
            - name: DAVIT_MOVER_IMAGE
              value: {{ .Values.image | quote }}
          ports:
            - name: metrics
              containerPort: 8080
            - name: health
              containerPort: 8081
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 3
            timeoutSeconds: 5
          {{- with .Values.volumeMounts }}
          volumeMounts: {{- toYaml . | nindent 12 }}
          {{- end }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
