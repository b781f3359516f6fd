"""Opening the port, and running the server on it."""

import ipaddress
import socket

import uvicorn
from fastapi import FastAPI

from evenhand.errors import InputError, first_line


def listen(host: str, port: int) -> socket.socket:
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(
            host, port, type=socket.SOCK_STREAM
        )[0]
        opened = socket.create_server(address[:2], family=family, backlog=2048)
    except (OSError, OverflowError, UnicodeError) as error:
        raise InputError(
            f"Cannot listen on {host}, port {port} ({first_line(error)}). "
            "Choose another --port or --host."
        ) from error
    # asyncio turns off Nagle's delay only on a socket that says it is TCP.
    return socket.socket(family, kind, protocol, opened.detach())


def address_of(opened: socket.socket) -> str:
    host, port = opened.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def is_private(opened: socket.socket) -> bool:
    return ipaddress.ip_address(opened.getsockname()[0]).is_loopback


def run_server(app: FastAPI, opened: socket.socket) -> None:
    # No access log: a client could put a text in the address.
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([opened])
