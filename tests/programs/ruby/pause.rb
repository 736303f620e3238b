sleep 0.15
