"""The test kit, which users import as `threadline.testing`. It is a package apart because it runs the services.

app         a whole app in this process
world       its bus and services, and the passing of time
clock       an event loop whose time passes only when it is told to
processes   a service that can be killed
crashes     where to kill one
models      scripts in place of the llm service
tools       fakes, and the record of calls
memory      dictionaries in place of the memory service
projects    from what a test names to a set of agents
replays     a recording as a regression test
plugin      the fixture and `import app`. pytest imports it for every suite, so this file imports nothing.
"""
