"""gRPC: the server, calls to other services, and who may call what."""
