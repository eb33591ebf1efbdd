name: brax_inverted_pendulum
id: brax/inverted_pendulum
