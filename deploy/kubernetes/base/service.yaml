apiVersion: v1
kind: Service
metadata:
  name: fitserve
spec:
  ports:
    - name: http
      port: 80
      targetPort: http
