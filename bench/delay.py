"""A loopback TCP relay that adds a round-trip delay, also to the handshake: delay.py LISTEN_PORT TARGET_PORT MILLISECONDS."""

import asyncio
import sys


async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    """Delivers each chunk `delay` after it was sent, without holding up the next."""
    loop = asyncio.get_running_loop()
    while chunk := await reader.read(1 << 20):
        loop.call_later(delay, writer.write, chunk)
    await asyncio.sleep(delay * 2)
    writer.close()


async def main(listen: int, target: int, milliseconds: int) -> None:
    round_trip = milliseconds / 1000

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await asyncio.sleep(round_trip)
        server_reader, server_writer = await asyncio.open_connection("127.0.0.1", target, limit=1 << 20)
        directions = (relay(reader, server_writer, round_trip / 2), relay(server_reader, writer, round_trip / 2))
        await asyncio.gather(*directions, return_exceptions=True)

    await (await asyncio.start_server(connect, "127.0.0.1", listen)).serve_forever()


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:4])))
