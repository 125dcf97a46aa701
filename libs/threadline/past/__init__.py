"""What is made from a thread's whole record. It stands on the kernel, and is as pure.

recording   the record in hand, and the thread or a model's request at any event
spans       its runs and steps as a tree, for a waterfall
forking     the first events of a fork
adoption    what holds a thread that came from another log
"""
