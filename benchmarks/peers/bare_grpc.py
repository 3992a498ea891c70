"""The floor of any grpcio server: it takes the message unparsed and sends a constant."""

import sys

import grpc
import uvloop


async def infer(message, context):
    return b"\n\x04iris"


async def serve(port):
    methods = {"ModelInfer": grpc.unary_unary_rpc_method_handler(infer)}
    service = grpc.method_handlers_generic_handler("inference.GRPCInferenceService", methods)
    server = grpc.aio.server(handlers=[service])
    server.add_insecure_port(f"127.0.0.1:{port}")
    await server.start()
    print("Listening", flush=True)
    await server.wait_for_termination()


if __name__ == "__main__":
    uvloop.run(serve(sys.argv[1]))
