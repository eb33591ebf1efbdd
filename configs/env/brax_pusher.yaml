name: brax_pusher
id: brax/pusher
