function mpc = three
%{
mpc.baseMVA = 1;
%}
mpc.version = '2';
mpc.baseMVA = 100;
mpc.bus = [
	1	3	0	0	0	0	1	1	0	230	1	1.1	0.9;
	2	2	20	5	1	2	1	1	0	230	1	1.1	0.9; % it's the mill
	5	1	60	10	0	0	1	1	0 ...
	230	1	1.05	0.95;
];
mpc.gen = [
	1	0	0	Inf	-Inf	1	100	1	150	0;
	2	0	0	30	-30	1	100	1	80	5;
];
mpc.branch = [
	1, 2, 0.01, 0.1, 0.02, 0, 0, 0, 0, 0, 1, -360, 360;
	2, 5, 0.02, 0.2, 0.01, 90, 0, 0, 1.02, -2, 1, -30, 30;
];
mpc.gencost = [
	2	0	0	3	0.02	12	50;
	2	0	0	2	25	3	0;
];
mpc.bus_name = {'north'; 'mill'; 'town'};
mpc.dcline = [1 2 0];
end
