// Every kernel already has what this header declares: see wb/device.h.
