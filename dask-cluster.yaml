# The cluster for `ritz svd ... --cluster dask-cluster.yaml`, in dask-ctl's format.
# docs/clusters.md has the same file for SSH, SLURM and Kubernetes.
version: 1
module: distributed
class: LocalCluster
kwargs:
  n_workers: 2
  host: 127.0.0.1
  dashboard_address: 127.0.0.1:0  # 0 takes any free port; ritz prints the address.
workers: 2   # Wait for this many workers before planning,
timeout: 2m  # but no longer than this.
