"""The floor of any ASGI app: it reads the body and sends a constant."""

ANSWER = b'{"model":"iris","version":1,"prediction":"setosa","probability":0.9812345678901234}'
HEADERS = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(ANSWER))]


async def app(scope, receive, send):
    while (await receive()).get("more_body"):
        pass
    await send({"type": "http.response.start", "status": 200, "headers": HEADERS})
    await send({"type": "http.response.body", "body": ANSWER})
