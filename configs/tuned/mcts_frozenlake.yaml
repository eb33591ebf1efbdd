# @package _global_
eval:
  episodes: 32
