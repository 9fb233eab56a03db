"""An ordinary Keras script for Horovod. Nothing in it knows of twill."""
import hashlib
import sys

import horovod.tensorflow.keras as hvd
import numpy as np
import tensorflow as tf

hvd.init()
tf.keras.utils.set_random_seed(hvd.rank())  # so the ranks agree only if the first weights are broadcast
tf.config.experimental.enable_op_determinism()
tf.config.threading.set_intra_op_parallelism_threads(1)

inputs = np.random.randn(640, 256).astype("float32")
labels = inputs[:, :10].argmax(1)
model = tf.keras.Sequential([tf.keras.layers.Dense(1024, "relu", input_shape=(256,)),
                             tf.keras.layers.Dense(1024, "relu"), tf.keras.layers.Dense(10)])
model.compile(hvd.DistributedOptimizer(tf.keras.optimizers.legacy.SGD(0.1)),
              tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True))
losses = model.fit(inputs, labels, batch_size=64, epochs=2, verbose=0,
                   callbacks=[hvd.callbacks.BroadcastGlobalVariablesCallback(0)]).history["loss"]
assert losses[1] < losses[0]
digest = hashlib.sha256(b"".join(weights.tobytes() for weights in model.get_weights())).hexdigest()[:16]
sys.stdout.write(f"rank {hvd.rank()} of {hvd.size()}: weights {digest}\n")
