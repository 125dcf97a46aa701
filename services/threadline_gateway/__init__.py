"""The gateway: HTTP in front of `threadline.client.Client`. docs/http.md is its manual.

server, app          uvicorn, and what every request passes on its way to a route
access               who may call
runs, events,        the routes
waiting, health
incoming, replies    reading a request, and writing a reply or a problem
"""
