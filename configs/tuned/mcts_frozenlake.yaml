# @package _global_
eval:
  episodes: 20   # each scores 0 or 1
