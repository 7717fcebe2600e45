"""Joins stdin and stdout to a Unix socket: `relay.py SOCKET`. It is run by its path, by an ACP agent."""

import os
import socket
import sys
import threading


def main(address: str) -> None:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)

        def forward() -> None:
            while chunk := os.read(0, 65536):
                connection.sendall(chunk)
            connection.shutdown(socket.SHUT_WR)

        threading.Thread(target=forward, daemon=True).start()
        while chunk := connection.recv(65536):
            sys.stdout.buffer.write(chunk)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(sys.argv[1])
