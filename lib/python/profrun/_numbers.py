"""The agent's numbers for phases and stages: see agent::Slot and protocol::Stage."""

DATA, FORWARD, BACKWARD, WAIT, OPTIMIZER, GC, CHECKPOINT, REST = range(8)
FIT, SANITY, VALIDATE, TEST, PREDICT = range(5)
UNKNOWN = -1

# See agent::TrainingStream.
DONE, IN_CAPTURE, ON_OTHER_DEVICE, FAILED = range(4)
OPTIONAL, REQUIRED, FOLLOWING = range(3)
FLOAT32, FLOAT64, BFLOAT16 = range(3)

# See agent::Recorder::Cut.
AT_MEMORY_BOUND, THREAD_ENDED = range(2)
