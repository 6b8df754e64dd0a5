<!-- Localise a 3D LiDAR in a point cloud map. It takes the arguments of icp.launch.py. -->
<launch>
  <include file="$(find-pkg-share icp_registration)/launch/icp.launch.py">
    <arg name="profile" value="localisation_3d.yaml"/>
  </include>
</launch>
