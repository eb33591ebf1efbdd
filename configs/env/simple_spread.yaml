name: simple_spread
id: pettingzoo/mpe2.simple_spread_v4
