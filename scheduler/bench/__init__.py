"""One workload under Berth and under kube-scheduler, measured the same way."""
