from grpc_health.v1 import health_pb2

from datadownload_services.runtime.rpc.health import Health


async def test_a_shared_store_is_asked_once_and_only_its_services_stop_serving():
    asked = []

    async def sound():
        asked.append("sound")

    async def away():
        asked.append("away")
        raise ConnectionError

    health = Health({"v1.A": [sound], "v1.B": [sound, away], "v1.C": [away]})
    await health.update()

    assert sorted(asked) == ["away", "sound"]
    replies = {
        name: await health.servicer.Check(health_pb2.HealthCheckRequest(service=name), None)
        for name in ("v1.A", "v1.B", "v1.C", "")
    }
    assert [name for name, reply in replies.items() if reply.status == reply.SERVING] == ["v1.A"]
