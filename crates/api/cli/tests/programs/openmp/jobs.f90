! Each job runs on the device, and its answers must be the host's.
program jobs
  use omp_lib
  implicit none
  integer, parameter :: n = 3000
  type :: mesh_type
    integer :: low
    real(8) :: values(100)
  end type
  type(mesh_type) :: mesh
  real(8), allocatable :: x(:), y(:)
  real(8) :: total
  logical :: is_host
  integer :: i

  is_host = .true.
  !$omp target map(from: is_host)
  is_host = omp_is_initial_device()
  !$omp end target
  if (is_host) error stop 'FAIL ran on the host'

  allocate(x(n), y(n))
  x = [(i, i = 1, n)]
  y = 1
  !$omp target teams distribute parallel do map(to: x) map(tofrom: y)
  do i = 1, n
    y(i) = y(i) + 2 * x(i)
  end do
  if (any(y /= 1 + 2 * x)) error stop 'FAIL teams'

  total = 0
  !$omp target teams distribute parallel do reduction(+: total) map(to: y) map(tofrom: total)
  do i = 1, n
    total = total + y(i)
  end do
  if (total /= sum(y)) error stop 'FAIL reduction'

  mesh%low = 10
  !$omp target teams distribute parallel do map(tofrom: mesh)
  do i = 1, 100
    mesh%values(i) = max(i, mesh%low)
  end do
  if (any(mesh%values /= [(max(i, 10), i = 1, 100)])) error stop 'FAIL structure'
  print '(a)', 'PASS'
end program
