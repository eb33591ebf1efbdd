name: vmas_balance
id: vmas/balance
