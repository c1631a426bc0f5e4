import pickle
import socket
import threading

import numpy as np
import pytest

from truesize.engine.worker.channel import Channel


def test_messages_sent_together_are_each_announced():
    ours, theirs = map(Channel, socket.socketpair())
    messages = [None, ("progress", 0.5), "text", b"", ("result", 1)]
    for message in messages:
        theirs.send(message)
    assert [ours.poll(0) and ours.receive() for _ in messages] == messages
    assert not ours.poll(0)


@pytest.mark.parametrize("order", [np.ascontiguousarray, np.asfortranarray, lambda array: array[::2, ::3]])
def test_a_large_array_arrives_whole_and_writable(order):
    ours, theirs = map(Channel, socket.socketpair())
    sent = order(np.arange(600_000).reshape(600, 1000))
    threading.Thread(target=theirs.send, args=[sent]).start()
    received = ours.receive()
    assert np.array_equal(received, sent) and received.flags.writeable


def test_a_message_cut_anywhere_is_the_end_of_the_channel():
    whole = pickle.dumps(("result", np.arange(10_000)), protocol=5)
    for length in [*range(200), *range(200, len(whole), 997), *range(len(whole) - 200, len(whole))]:
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2 * len(whole))
                theirs.sendall(whole[:length])
            with pytest.raises(EOFError):
                Channel(ours).receive()
