set(pytest ${PTYFORGE_PYTHON} -B -m pytest -q -rs tests/python)
# Several jobs at once outnumber the cores, and threads that spin would starve the others.
set(environment PTYFORGE=$<TARGET_FILE:ptyforge_cli> OMP_WAIT_POLICY=passive)
add_check(python LABEL python COMMAND ${pytest} -m "not (gpu or shared)" ENVIRONMENT ${environment})
add_check(gpu_python LABEL gpu COMMAND ${pytest} -m gpu ENVIRONMENT ${environment})
add_check(shared_python LABEL shared COMMAND ${pytest} -m shared ENVIRONMENT ${environment})
