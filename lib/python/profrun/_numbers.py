"""The agent's numbers for phases and stages: see agent::Slot and protocol::Stage."""

DATA, FORWARD, BACKWARD, WAIT, OPTIMIZER, GC, CHECKPOINT, REST = range(8)
FIT, SANITY, VALIDATE, TEST, PREDICT = range(5)
UNKNOWN = -1
