name: inverted_pendulum
id: InvertedPendulum-v5
