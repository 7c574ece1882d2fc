{
  global: tf_spline_*;
  local: *;
};
