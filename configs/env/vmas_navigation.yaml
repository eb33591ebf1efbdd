name: vmas_navigation
id: vmas/navigation
