import os

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.register_profile("thorough", settings.get_profile("seeded"), max_examples=200)
settings.load_profile("seeded")

# Each worker has a core and small matrices, where more BLAS threads only wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
