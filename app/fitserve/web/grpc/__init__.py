"""The Open Inference Protocol over gRPC. Its methods are routes, and pass through the gateway."""
